"""The parts of generate_llm.py. None imports tb_plugin, so that its truth can check tb_plugin."""
