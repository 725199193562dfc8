"""The attribution recipe (Tang, Fomicheva and Specia): fine-tune a trained model."""
