"""The sentences that a report opens with, and its main chart."""

from dataclasses import replace

from samestep import catalog
from samestep.compare.answer import answer
from samestep.compare.intervals import Estimate
from samestep.compare.latency import best_within
from samestep.reading import read_toml
from samestep.report import gains
from samestep.report.charts import Bar
from samestep.report.commands import export_command
from samestep.report.document import Card, Figure, Line, Section, Span
from samestep.report.parts import KEY, WHISKERS, bar_panels, cautions, listed, styled_bar, times
from samestep.report.sections.serving import by_model
from samestep.report.sheets import Collection, Entry, Sheet, grouped
from samestep.results.records import Result
from samestep.results.table import Place
from samestep.results.units import figure, noise_note, plural


def answers(collection: Collection) -> Section:
    sheets, caption = collection.sheets, f"{KEY} {WHISKERS} Every case computed the same as a float64 reference."
    if any(entry.result.projected for sheet in sheets for entry in sheet.timed):
        caption += " Training speeds are projected from samples."
    title = f"Examples {'' if any(sheet.serves for sheet in sheets) else 'trained '}per second: longer is faster"
    chart = Figure("speed", title, caption, bar_panels(sheets, _speed), slides=True)
    cards = [
        card
        for own in grouped(sheets, lambda sheet: sheet.workload).values()
        for card in (*_machines_card(own), *map(_card, own))
    ]
    limits = [card for own in by_model([each for each in sheets if each.serves]) for card in _latency_card(own)]
    return Section("answers", "Answers", cards=limits + cards, figure=chart)


def _machines_card(sheets: list[Sheet]) -> list[Card]:
    bests = [sheet.timed[0] for sheet in sheets if sheet.timed and not sheet.timed[0].result.noisy]
    if len(bests) < 2:
        return []
    best, *others = sorted(bests, key=lambda entry: entry.cost.value)
    level = [best, *(entry for entry in others if entry.ties_with(best))]
    line: list[Span | str] = [Span(listed([entry.machine for entry in level]), look="strong")]
    line += [" tie for fastest" if level[1:] else " is the fastest", ", at ", _cost(best)]
    line.append(f" with {best.who} on {_on(best)}.")
    for entry in others[len(level) - 1 :]:
        line += [f" {entry.machine} takes ", _ratio(entry, best, entry), f" as long, with {entry.who} on {_on(entry)}."]
    return [Card(sheets[0].first.model, replace(sheets[0], machine="").details, [("Machines", line)])]


def _latency_card(sheets: list[Sheet]) -> list[Card]:
    entries = [entry for sheet in sheets for entry in sheet.timed]
    limits = sorted(filter(None, {entry.run.header.max_latency_seconds for entry in entries}))
    lines = [("Latency", [best_within([entry.result for entry in entries], limit)]) for limit in limits]
    details = " · ".join(filter(None, [sheets[0].machine, "serving", sheets[0].first.data]))
    return [Card(sheets[0].first.model, details, lines)] if lines else []


def _speed(sheet: Sheet, entry: Entry) -> Bar:
    result = entry.result
    steps = result.steps_per_epoch * result.epochs if result.extraction else 1
    speed = Estimate(result.batch_size * steps) / entry.cost
    unit, size = ("M", 1e6) if speed.value >= 999_500 else ("k", 1e3) if speed.value >= 999.5 else ("", 1)
    return styled_bar(entry, speed, figure(speed.value / size) + unit)


def _card(sheet: Sheet) -> Card:
    sentences: list[tuple[str, Line]] = []
    if not sheet.timed:
        sentences.append(("Fastest", ["No case was timed. The table of timings gives the reasons."]))
    else:
        # The place with the fastest case leads, which with a GPU in the run is as a rule the GPU.
        rankings = sorted(map(sheet.rankings.__getitem__, sheet.shown), key=lambda own: sheet.timed.index(own[0]))
        sentences += [
            ("Your model", [said]) for own in rankings if (said := answer([e.result for e in own], _on(own[0])))
        ]
        sentences.append(("Fastest", _fastest(sheet, rankings[0])))
        sentences += [(f"On the {own[0].place.device.upper()}", _fastest(sheet, own)) for own in rankings[1:]]
        sentences += _winner(rankings[0][0])
        sentences.append(("Cores", _cores(sheet)))
        for place in sheet.rankings:
            if place not in sheet.cores:
                sentences.append(("Nodes" if place.nodes > 1 else "GPU", _elsewhere(sheet, place)))
        sentences.append(("Tuning", _tuning(sheet)))
    if noisy := [entry for entry in sheet.timed if entry.result.noisy]:
        names = listed(list(grouped(noisy, lambda entry: entry.name)))
        cases = Span(plural(len(noisy), "case"), noisy[0].anchor)
        sentences.append(("Noise", [cases, f" of {names}. {noise_note([entry.result.lost for entry in noisy])}"]))
    if failed := [entry for entry in sheet.entries if entry.result.status == "failed"]:
        names = listed(list(grouped(failed, lambda entry: entry.name)))
        sentences.append(("Failed", [Span(plural(len(failed), "case"), failed[0].anchor), f" of {names} failed."]))
    sentences.append(("Caution", [" ".join(found)] if (found := cautions(sheet)) else []))
    return Card(
        sheet.first.model,
        " · ".join(filter(None, [_about(sheet.first), sheet.details])),
        [(topic, line) for topic, line in sentences if line],
    )


def _about(result: Result) -> str:
    """What a bundled model is."""
    file = None if result.model_source else catalog.models().get(result.model)
    return read_toml(file).get("about", "") if file else ""


def _winner(best: Entry) -> list[tuple[str, Line]]:
    result = best.result
    if result.noisy or not result.recipe_about:
        return []
    how = [
        f"{best.who} runs as the recipe {result.recipe}: {result.recipe_about}.",
        *(f"{each}." for each in result.changes),
    ]
    command = export_command(result)
    return [("What it does", [" ".join(how)]), ("To get its code", [Span(command, look="code")] if command else [])]


def _fastest(sheet: Sheet, ranking: list[Entry]) -> Line:
    if not (leaders := _leaders(ranking)):
        return ["No case can be ranked."]
    best = leaders[0]
    level = [entry for entry in leaders if entry.ties_with(best)]
    verb = "tie for fastest" if len(level) > 1 else "is the fastest" if len(leaders) > 1 else "alone was timed"
    if len(leaders) == 1 and any(entry.result.noisy for entry in sheet.rankings[best.place]):
        verb = "alone can be ranked"
    line: list[Span | str] = [Span(listed([entry.name for entry in level]), look="strong"), f" {verb} on "]
    line += [_on(best), ", at ", "best " if len(level) > 1 else "", _cost(best)]
    how = f"{best.result.style}, projected" if best.result.extraction and best.result.projected else best.result.style
    line.append(f" a {'training' if best.result.extraction else best.result.unit} ({how}).")
    if rival := next((entry for entry in leaders if entry not in level), None):
        line += [f" {rival.name} takes ", _ratio(rival, best, rival), " as long."]
    alike = next(entry for entry in sheet.timed if entry.place[:2] == best.place[:2])  # the same device and nodes
    if not best.ties_with(alike):
        line += [f" {alike.name} on {_on(alike)} is faster still, at ", _cost(alike), "."]
    return line


def _cores(sheet: Sheet) -> Line:
    """For the fastest case that ran at several: the fewest cores that no greater number clearly beats."""
    series = (gains.along_cores(sheet, entry) for entry in sheet.timed if entry.place in sheet.cores)
    if not (row := next((each for each in series if len(each) > 1), None)):
        return []
    first, last = row[0], row[-1]
    enough = next(
        entry for index, entry in enumerate(row) if all((entry.cost / more.cost).low <= 1 for more in row[index + 1 :])
    )
    if enough is first:
        return [f"More cores don't pay: on {last.place}, {last.who} ", *_against(last, first), "."]
    gain = [f"{enough.who} ", *_against(enough, first)]
    if enough is last:
        return [f"Cores still pay at {last.place.threads}, the most tried: ", *gain, "."]
    beyond = [f" On {last.place} it ", *_against(last, enough), "."]
    return [f"Cores stop paying after {enough.place.threads}, where ", *gain, ".", *beyond]


def _elsewhere(sheet: Sheet, place: Place) -> Line:
    """What a GPU or more nodes bring: the best there against the best without."""
    base = sheet.bases[place]
    if not base or base not in sheet.rankings:
        return []
    best, before = sheet.rankings[place][0], sheet.rankings[base][0]
    if best.result.noisy or before.result.noisy:
        return []
    return [f"On {_on(best)}, {best.name} ", *_against(best, before), "."]


def _tuning(sheet: Sheet) -> Line:
    ranking = sheet.rankings[sheet.shown[0]]
    found = {entry: gain for entry in ranking if (gain := gains.from_tuning(sheet, entry))}
    helped = sorted((entry for entry, gain in found.items() if gain.low > 1), key=lambda entry: found[entry].value)
    line: list[Span | str] = []
    if helped:
        least, most = (Span(times(found[entry].value), entry.anchor) for entry in (helped[0], helped[-1]))
        if len(helped) == 1:
            line += [f"On {_on(ranking[0])}, tuning makes {helped[0].name} ", most, " as fast. "]
        else:
            line += [f"On {_on(ranking[0])}, tuning gains between ", least, f" ({helped[0].name}) and ", most]
            line.append(f" ({helped[-1].name}). ")
    if level := [entry.name for entry, gain in found.items() if gain.tie]:
        line.append(f"Stock and tuned tie in {listed(level)}. ")
    if harmed := [entry.name for entry, gain in found.items() if gain.high < 1]:
        line.append(f"Stock is the faster in {listed(harmed)}.")
    return line


def _against(entry: Entry, other: Entry) -> Line:
    same = entry.name == other.name
    described = f"on {_on(other)}" if same else f"{other.name} on {_on(other)}"
    if entry.over(other).tie:
        return [Span("ties", entry.anchor), f" with {_on(other) if same else described}"]
    if entry.cost.value < other.cost.value:
        return ["is ", _ratio(other, entry, entry), f" as fast as {described}"]
    return ["takes ", _ratio(entry, other, entry), f" as long as {described}"]


def _cost(entry: Entry) -> Span:
    return Span(entry.show(entry.cost.value), entry.anchor)


def _ratio(slower: Entry, faster: Entry, subject: Entry) -> Span:
    return Span(times(slower.over(faster).value), subject.anchor)


def _leaders(ranking: list[Entry]) -> list[Entry]:
    """Each framework's faster style, unless it is too noisy to rank."""
    return [own[0] for own in grouped(ranking, lambda entry: entry.result.label).values() if not own[0].result.noisy]


def _on(entry: Entry) -> str:
    return "the GPU" if entry.where == "GPU" else entry.where
