import runpy
import sys

assert sys.argv[1] == "serve"
sys.argv[1] = "--model"
runpy.run_module("vllm.entrypoints.openai.api_server")
