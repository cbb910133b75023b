"""The saved model and its tasks: predicting, scoring, searching and exporting."""
