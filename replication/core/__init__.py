"""Every rule of the product, as pure functions over frozen dataclasses. `now` is always an argument.

The numbered safety rules are in docs/safety.md. Read the first three parts in order: they keep the right volume.

What is true of a pair
    names, timing     volumes, pairs and sites; the durations that the rules depend on
    readings, calls   what Google told us; what we can tell it
    pair              what we hold to be true, including the live side
    observe           how a read changes that (rules 2, 7 and 9)
    health            one word for how well it is protected (rule 9)

From a wish to an approved request
    catalog           the actions, derived from the volume to keep (rule 1)
    checks/           what each action must pass, in the wizard and again before its call (rules 2, 5 and 8)
    plans             what will be done, with its named lines
    confirmation      what a person types (rule 3); `pipeline_names` is the same for a pipeline
    access            who may ask and who may decide
    policy            how many approvers a plan needs
    approval          whether a request has them, and how long it and they last
    meaning           which changes to a pair void its approval (rule 4)

Carrying it out
    stages            the order in which a job takes its pairs
    steps/            one call, from the last read to the state that proves it (rules 5 to 8)
    drills            the second confirmation, before a drill's resume

Watching
    attention         what can be wrong; `alerts` is when to say so, and `notices` is to whom
    overwrites        which volume an outside resume or reverse has erased
    objectives        what is expected of a pair; `history` is its lag over time
    readiness         whether a failover would work now; `runbook` is one by hand

The record
    audit             the hash chain; `seals` sign it, and `evidence` exports it
    report            what became of a request
    cloud_logs        where Google says who made an outside change

The rest
    people, tokens    changes to accounts; what an API token may do
    iam, diagnosis    the permissions needed at Google; what `doctor` makes of its answers
    unknowns          what `doctor` can observe of Google's undocumented behaviour
    selection         names to pairs; `paste/` parses pasted text, and `volume_references` one name
    periods, words    times as people type them; times and counts in a sentence
    demo_history      the demo's past

Two rules are the database's: one job per pair (rule 10) is a constraint in `models.jobs`, and a change commits with
its audit entry (rule 11) through `actions.transaction`.
"""
