from controlplane.cli.commands._control import control_command

command = control_command(
    "resume",
    "Let a session that an operator paused go on. For other pauses, use decide.",
    "The order is fine",
)
