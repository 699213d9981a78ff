"""GRPO with a LoRA. Rollouts are sampled through llama.cpp, and gradients taken by TRL."""

import os

# Trainers report their use unless told not to, and read this when they are imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
