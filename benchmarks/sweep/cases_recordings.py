"""The cases of people who transcribe recordings."""

from harness import case


@case("evaluate", "command", 3, "utterances")
def evaluate_command(inputs, size):
    return ["evaluate", inputs.manifest(size)]
