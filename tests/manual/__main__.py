"""`make docs`: rewrite every generated part of the manual."""

from branch_matrix.page import PAGE as BRANCH_MATRIX
from branch_matrix.page import page as branch_matrix
from manual.pages import PAGES, with_current_tables, with_current_transcripts

BRANCH_MATRIX.write_text(branch_matrix(), encoding="utf-8")
for page in PAGES:
    text = page.read_text(encoding="utf-8")
    page.write_text(with_current_transcripts(with_current_tables(text)), encoding="utf-8")
