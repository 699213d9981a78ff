"""Language models: llama.cpp in this process, or a server, behind one small interface."""
