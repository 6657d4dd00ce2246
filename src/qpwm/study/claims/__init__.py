"""The paper's claims, their verdicts, and the answers that open the report."""
