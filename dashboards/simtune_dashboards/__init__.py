"""Tables, verdicts, figures and the report, all from what the store holds."""
