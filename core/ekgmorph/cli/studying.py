"""`ekgmorph study` and `ekgmorph study score`."""

import secrets
from argparse import Namespace

from ekgmorph.study.records import KEY_FORMAT, Key, read_stored
from ekgmorph.study.scoring import read_answers, score_rows
from ekgmorph.tables.writing import markdown_table


def build(arguments: Namespace) -> None:
    from ekgmorph.archives.cutting import cut_in_batches
    from ekgmorph.beats.rows import BeatRows
    from ekgmorph.cli.inputs import archive_from
    from ekgmorph.model.bundle import read_bundle
    from ekgmorph.model.networks import load_networks
    from ekgmorph.morph.request import Course
    from ekgmorph.results.plan import Options, make_plan
    from ekgmorph.results.writing import check_free
    from ekgmorph.study.building import KEY, PAGE, build_study

    bundle, outcome, out = read_bundle(arguments.model), arguments.outcome, arguments.out
    plan = make_plan(bundle.manifest, bundle.digest, Options((outcome,), Course(to="high")))
    check_free(out)
    cutting = plan.cutting(bundle)
    batches = cut_in_batches(archive_from(arguments), cutting, processes=arguments.threads)
    key = build_study(
        load_networks(bundle, arguments.device, arguments.threads),
        BeatRows.join(list(batches), cutting),
        outcome,
        out,
        trials=arguments.trials,
        # With a seed that anyone can guess, the order of the answers could be worked out.
        seed=secrets.randbits(128) if arguments.seed is None else arguments.seed,
        feature=arguments.feature or outcome.replace("_", " "),
    )
    print(
        f"give readers {out / PAGE}, with its {len(key.trials)} pairs; keep {out / KEY} from them"
    )


def score(arguments: Namespace) -> None:
    key = read_stored(arguments.key, Key, KEY_FORMAT)
    print(markdown_table(score_rows(key, read_answers(arguments.answers, key))))
    print("\nAccuracy, with 95% Wilson intervals. Guessing scores 50%.")
