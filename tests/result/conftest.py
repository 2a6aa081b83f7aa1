import pytest

from paircard.result import Analysis

_document = Analysis.document


def _document_without_charts(analysis, brief=False, charts=False):
    if charts:
        analysis.chart_data()
    return _document(analysis, brief)


@pytest.fixture(scope="module", autouse=True)
def _charts_are_not_drawn():
    """Drawing would take most of these tests' time. The data of the charts is still computed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Analysis, "document", _document_without_charts)
        yield


@pytest.fixture
def draw_charts(monkeypatch):
    """Once this is called, the test's reports have their charts."""
    return lambda: monkeypatch.setattr(Analysis, "document", _document)
