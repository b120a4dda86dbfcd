"""The acoustic fingerprint of an enrollment, for replay detection. Earlier enrollments have none."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    enrollment = sa.ForeignKey("enrollments.id", ondelete="CASCADE")
    op.create_table(
        "acoustic_fingerprints",
        sa.Column("enrollment_id", sa.String(64), enrollment, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
