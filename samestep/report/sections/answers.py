"""The sentences that a report opens with, and its main chart."""

from collections.abc import Sequence

from samestep.compare.answer import answer
from samestep.compare.intervals import Estimate, ratio
from samestep.report import gains
from samestep.report.charts import Bar
from samestep.report.document import Card, Figure, Line, Section, Span
from samestep.report.parts import KEY, bar_panels, styled_bar, times
from samestep.report.sheets import Collection, Entry, Sheet, grouped
from samestep.results.table import Place
from samestep.results.units import figure, noise_note, plural


def answers(collection: Collection) -> Section:
    caption = f"{KEY} Whiskers are 95% intervals. Every case computed the same training steps as a float64 reference."
    if any(entry.result.projected for sheet in collection.sheets for entry in sheet.timed):
        caption += " Speeds are projected from samples."
    panels = bar_panels(collection.sheets, _speed)
    chart = Figure("speed", "Examples trained per second: longer is faster", caption, panels)
    return Section("answers", "Answers", cards=[_card(sheet) for sheet in collection.sheets], figure=chart)


def _speed(sheet: Sheet, entry: Entry) -> Bar:
    result = entry.result
    steps = result.steps_per_epoch * result.epochs if result.extraction else 1
    speed = Estimate(result.batch_size * steps) / entry.cost
    unit, size = ("M", 1e6) if speed.value >= 999_500 else ("k", 1e3) if speed.value >= 999.5 else ("", 1)
    return styled_bar(entry, speed, figure(speed.value / size) + unit)


def _card(sheet: Sheet) -> Card:
    sentences = [("Fastest", _fastest(sheet))]
    if sheet.timed:
        ranking = sheet.rankings[sheet.shown[0]]
        if said := answer([entry.result for entry in ranking], _on(ranking[0])):
            sentences.insert(0, ("Your model", [said]))
        sentences.append(("Cores", _cores(sheet)))
        for place in sheet.rankings:
            if place not in sheet.cores:
                sentences.append(("Nodes" if place.nodes > 1 else "GPU", _elsewhere(sheet, place)))
        sentences.append(("Tuning", _tuning(sheet)))
    if noisy := [entry for entry in sheet.timed if entry.result.noisy]:
        names = _listed(list(grouped(noisy, lambda entry: entry.name)))
        cases = Span(plural(len(noisy), "case"), noisy[0].anchor)
        sentences.append(("Noise", [cases, f" of {names}. {noise_note([entry.result.lost for entry in noisy])}"]))
    if failed := [entry for entry in sheet.entries if entry.result.status == "failed"]:
        names = _listed(list(grouped(failed, lambda entry: entry.name)))
        sentences.append(("Failed", [Span(plural(len(failed), "case"), failed[0].anchor), f" of {names} failed."]))
    return Card(sheet.first.model, sheet.captions("")[1], [(topic, line) for topic, line in sentences if line])


def _fastest(sheet: Sheet) -> Line:
    if not sheet.timed:
        return ["No case was timed. The table of timings gives the reasons."]
    if not (leaders := _leaders(sheet.rankings[sheet.shown[0]])):
        return ["No case can be ranked."]
    best = leaders[0]
    level = [entry for entry in leaders if entry.ties_with(best)]
    verb = "tie for fastest" if len(level) > 1 else "is the fastest" if len(leaders) > 1 else "alone was timed"
    if len(leaders) == 1 and any(entry.result.noisy for entry in sheet.rankings[best.place]):
        verb = "alone can be ranked"
    line: list[Span | str] = [Span(_listed([entry.name for entry in level]), look="strong"), f" {verb} on "]
    line += [_on(best), ", at ", "best " if len(level) > 1 else "", _cost(best)]
    how = f"{best.result.style}, projected" if best.result.extraction and best.result.projected else best.result.style
    line.append(f" a {'training' if best.result.extraction else 'step'} ({how}).")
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
        line.append(f"Stock and tuned tie in {_listed(level)}. ")
    if harmed := [entry.name for entry, gain in found.items() if gain.high < 1]:
        line.append(f"Stock is the faster in {_listed(harmed)}.")
    return line


def _against(entry: Entry, other: Entry) -> Line:
    same = entry.name == other.name
    described = f"on {_on(other)}" if same else f"{other.name} on {_on(other)}"
    if ratio(entry.result, other.result).tie:
        return [Span("ties", entry.anchor), f" with {_on(other) if same else described}"]
    if entry.cost.value < other.cost.value:
        return ["is ", _ratio(other, entry, entry), f" as fast as {described}"]
    return ["takes ", _ratio(entry, other, entry), f" as long as {described}"]


def _cost(entry: Entry) -> Span:
    return Span(entry.show(entry.cost.value), entry.anchor)


def _ratio(slower: Entry, faster: Entry, subject: Entry) -> Span:
    return Span(times(slower.cost.value / faster.cost.value), subject.anchor)


def _leaders(ranking: list[Entry]) -> list[Entry]:
    """Each framework's faster style, unless it is too noisy to rank."""
    return [own[0] for own in grouped(ranking, lambda entry: entry.result.label).values() if not own[0].result.noisy]


def _on(entry: Entry) -> str:
    return "the GPU" if entry.where == "GPU" else entry.where


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
