import gradio as gr
import pytest

from workbench.attacks.settings.serving import ServeSettings
from workbench.ui.audit_tab import AuditTab
from workbench.ui.concept_tab import ConceptTab
from workbench.ui.desk import Desk
from workbench.ui.transfer_tab import MatrixPanel, QueryPanel


@pytest.mark.parametrize("kind", [MatrixPanel, QueryPanel, ConceptTab, AuditTab])
def test_an_untouched_form_gives_the_default_settings(kind):
    with gr.Blocks():
        form = kind(Desk(None, ServeSettings())).form
    values = [part.value["path"] if isinstance(part.value, dict) else part.value for part in form.components]
    assert form.read(tuple(values)).model_dump(exclude={"images"}) == form.start.model_dump(exclude={"images"})
