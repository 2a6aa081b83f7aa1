import importlib
import sys

assert sys.argv[1] == "serve"
sys.argv[1] = "--model"
importlib.import_module("vllm.entrypoints.openai.api_server")
