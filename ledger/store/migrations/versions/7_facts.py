"""Changes no table. It makes programs that cannot read a schema's facts refuse the home."""

revision = "7"
down_revision = "6"


def upgrade() -> None:
    pass
