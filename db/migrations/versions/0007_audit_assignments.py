"""Record which analyst each audit item is assigned to, and each analyst's label."""

from alembic import op

revision = "0007"
down_revision = "0006"

# Earlier formats did not record who gave a label, so existing labels get an empty analyst name.
AUDIT_ASSIGNMENTS = """
CREATE TABLE audit_assignments (
    audit integer,
    number integer,
    analyst text,
    label text CHECK (label IN ('mask', 'incorrect', 'none', 'no_face', 'unsure')),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (audit, number, analyst),
    FOREIGN KEY (audit, number) REFERENCES audit_items ON DELETE CASCADE
);
INSERT INTO audit_assignments (audit, number, analyst, label)
    SELECT audit, number, '', label FROM audit_items WHERE label IS NOT NULL;
"""


def upgrade() -> None:
    op.execute(AUDIT_ASSIGNMENTS)
