"""The probe: it watches a PyTorch trainer from inside, and writes fingerprints of each update.

It runs in the trainer's own Python, 3.9 or later, and imports only the standard library and torch.
The gate meets it through variables (see options.py) and files (see journal.py).
"""
