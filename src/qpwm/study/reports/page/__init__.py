"""The report as one HTML page, whose template is in workflow/report/."""
