environment_variables = {"VLLM_USE_V2_MODEL_RUNNER": None}


def compile_factors():
    return {}
