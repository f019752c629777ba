-- This script derives the rest of the catalog from the tables that fill.rs has filled.

UPDATE pg_class SET relhasindex = oid IN (SELECT indrelid FROM pg_index);
UPDATE pg_class SET relchecks = (SELECT count(*) FROM pg_constraint WHERE conrelid = pg_class.oid AND contype = 'c');
-- PostgreSQL enforces foreign keys by triggers, so psql looks for the keys only where there are some.
UPDATE pg_class SET relhastriggers = 1
WHERE oid IN (SELECT conrelid FROM pg_constraint WHERE contype = 'f' UNION SELECT confrelid FROM pg_constraint);

UPDATE pg_constraint SET conindid = coalesce(
  (SELECT indexrelid FROM pg_index WHERE indrelid = confrelid AND indisunique
   AND NOT EXISTS (SELECT 1 FROM json_each(indkey) WHERE value NOT IN (SELECT value FROM json_each(confkey)))), 0)
WHERE contype = 'f';

CREATE TEMP VIEW relations AS
SELECT c.*, datname, nspname, rolname
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, pg_database, pg_roles;

INSERT INTO pg_tables SELECT nspname, relname, rolname, NULL, relhasindex FROM relations WHERE relkind = 'r';
INSERT INTO pg_views SELECT nspname, relname, rolname, _definition FROM relations WHERE relkind = 'v';
INSERT INTO pg_indexes SELECT t.nspname, t.relname, i.relname, NULL, i._definition
FROM pg_index JOIN relations t ON t.oid = indrelid JOIN pg_class i ON i.oid = indexrelid;
INSERT INTO pg_stat_user_tables (relid, schemaname, relname)
SELECT oid, nspname, relname FROM relations WHERE relkind = 'r' AND nspname = 'public';
INSERT INTO pg_user (usename, usesysid) SELECT rolname, oid FROM pg_roles;

INSERT INTO "information_schema.schemata" SELECT datname, nspname, rolname FROM pg_namespace, pg_database, pg_roles;
INSERT INTO "information_schema.tables" (table_catalog, table_schema, table_name, table_type)
SELECT datname, nspname, relname, iif(relkind = 'v', 'VIEW', 'BASE TABLE') FROM relations WHERE relkind <> 'i';
INSERT INTO "information_schema.views" SELECT datname, nspname, relname, _definition FROM relations WHERE relkind = 'v';

INSERT INTO "information_schema.columns" (
  table_catalog, table_schema, table_name, column_name, ordinal_position, is_nullable, data_type,
  character_maximum_length, character_octet_length, numeric_precision, numeric_precision_radix, numeric_scale,
  datetime_precision, udt_catalog, udt_name, is_generated, generation_expression)
SELECT datname, nspname, relname, attname, attnum, iif(attnotnull, 'NO', 'YES'), format_type(atttypid, -1),
  iif(typname = 'varchar', size, NULL), iif(typname = 'varchar', size, NULL),
  CASE WHEN typname = 'numeric' THEN size >> 16 WHEN typname = 'float8' THEN 53 WHEN is_whole THEN 8 * typlen END,
  CASE WHEN typname = 'numeric' THEN 10 WHEN typname = 'float8' OR is_whole THEN 2 END,
  CASE WHEN typname = 'numeric' THEN size & 65535 WHEN is_whole THEN 0 END,
  CASE typname WHEN 'date' THEN 0 WHEN 'timestamp' THEN 6 END, datname, typname,
  iif(attgenerated = 's', 'ALWAYS', 'NEVER'), iif(attgenerated = 's', 'CURRENT_USER', NULL)
FROM (SELECT *, nullif(atttypmod, -1) - 4 AS size, atttypid IN (20, 21, 23) AS is_whole FROM pg_attribute)
JOIN relations r ON r.oid = attrelid JOIN pg_type t ON t.oid = atttypid
WHERE relkind <> 'i' ORDER BY attrelid, attnum;

INSERT INTO "information_schema.table_constraints"
SELECT datname, nspname, conname, datname, nspname, relname,
  CASE contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'u' THEN 'UNIQUE' WHEN 'f' THEN 'FOREIGN KEY' ELSE 'CHECK' END
FROM pg_constraint JOIN relations r ON r.oid = conrelid;

INSERT INTO "information_schema.key_column_usage"
SELECT datname, nspname, conname, datname, nspname, relname, attname, key + 1
FROM pg_constraint, json_each(conkey) JOIN relations r ON r.oid = conrelid
JOIN pg_attribute ON attrelid = r.oid AND attnum = value WHERE contype <> 'c';

INSERT INTO "information_schema.constraint_column_usage"
SELECT datname, nspname, conname, datname, nspname, relname, attname
FROM pg_constraint, json_each(coalesce(confkey, conkey))
JOIN relations r ON r.oid = iif(contype = 'f', confrelid, conrelid)
JOIN pg_attribute ON attrelid = r.oid AND attnum = value;

DROP VIEW relations;
