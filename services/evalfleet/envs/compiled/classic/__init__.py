"""Classic control. Each module gives the equations of one lane; `scalar` does the rest."""
