from samestep.run.plan import choose_frameworks

TRAINERS = [each.name for each in choose_frameworks({}, "train")]
