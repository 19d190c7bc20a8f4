from controlplane.cli.commands._control import control_command

command = control_command(
    "pause", "Stop a session before its next step. A step in progress finishes.", "Checking the order"
)
