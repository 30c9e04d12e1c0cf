"""The migrations and the schema agree."""

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from whyred.ci.history import schema
from whyred.ci.history.database import Store


def test_the_migrations_build_the_schema(db):
    with Store(db, None) as store, store.reading() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []
