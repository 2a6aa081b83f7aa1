"""A GPU that answers as a test says."""


class FakeGpu:
    def __init__(self, label="0", free=80, **answers):
        self.label, self.free, self.answers = label, free, answers

    def memory_gib(self):
        return self.free, 80

    def ask(self, what, *_):
        return self.answers.get(what)
