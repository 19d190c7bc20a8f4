from controlplane.cli.commands._control import control_command

command = control_command(
    "cancel", "End a session and its children. What its effects did stays done.", "Duplicate ticket"
)
