"""Diagnoses known labels that are no random sample."""
