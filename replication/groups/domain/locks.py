"""The scope strings of locks, and the texts about locks that plans, audit entries and pending changes store."""

GLOBAL_SCOPE = "everything"


def format_pair_scope(pair_key: str) -> str:
    return f"pair:{pair_key}"


def format_group_scope(group_id: int) -> str:
    return f"group:{group_id}"


def describe_global_pause(username: str, reason: str) -> str:
    return f"{username} paused all overwriting jobs: “{reason}”"


def describe_pair_lock(username: str, reason: str) -> str:
    return f"{username} locked this pair against overwriting: “{reason}”"


def describe_group_lock(username: str, reason: str, group_name: str) -> str:
    return f"{username} locked the group {group_name} against overwriting: “{reason}”"


def describe_held_lock(group_lock_description: str) -> str:
    """Describe a group's lock on a pair that it covers only through the pair's confirmed labels."""
    return (
        f"{group_lock_description}. The replication's labels no longer match the group, "
        "but the lock applies until an admin confirms that change under Settings, Policies."
    )


def describe_lock_creation(target_name: str | None) -> str:
    """`target_name` is, for example, "the group Orders". It is None for the global pause, here and below."""
    return f"Locked {target_name}." if target_name else "Paused all overwriting jobs."


def describe_lock_removal(target_name: str | None) -> str:
    return f"Unlocked {target_name}." if target_name else "Lifted the pause on overwriting jobs."


def describe_proposed_lock_removal(target_name: str | None, username: str, reason: str) -> str:
    action = f"Unlock {target_name}" if target_name else "Lift the pause on overwriting jobs"
    return f"{action}, which {username} set because “{reason}”."
