-- The catalog's tables, with PostgreSQL's names and types. An array is a JSON list. A column whose name begins with _
-- is hidden from clients. Role 10 is the client, and namespace 2200 is public.

CREATE TABLE pg_namespace (oid oid, nspname text, nspowner oid DEFAULT 10, nspacl _text);
CREATE TABLE pg_class (
  oid oid PRIMARY KEY, relname text, relnamespace oid, reltype oid DEFAULT 0, reloftype oid DEFAULT 0,
  relowner oid DEFAULT 10, relam oid DEFAULT 0, relfilenode oid DEFAULT 0, reltablespace oid DEFAULT 0,
  relpages int4 DEFAULT 0, reltuples float4 DEFAULT -1, reltoastrelid oid DEFAULT 0, relhasindex bool DEFAULT 0,
  relisshared bool DEFAULT 0, relpersistence char DEFAULT 'p', relkind char, relnatts int2, relchecks int2 DEFAULT 0,
  relhasrules bool DEFAULT 0, relhastriggers bool DEFAULT 0, relhassubclass bool DEFAULT 0,
  relrowsecurity bool DEFAULT 0, relforcerowsecurity bool DEFAULT 0, relispopulated bool DEFAULT 1,
  relreplident char DEFAULT 'd', relispartition bool DEFAULT 0, relacl _text, reloptions _text, relpartbound text,
  _definition text);
CREATE TABLE pg_attribute (
  attrelid oid, attname text, atttypid oid, attstattarget int4 DEFAULT -1, attlen int2, attnum int2,
  attndims int4 DEFAULT 0, atttypmod int4, attstorage char DEFAULT 'p', attcompression char DEFAULT '',
  attnotnull bool, atthasdef bool DEFAULT 0, atthasmissing bool DEFAULT 0, attidentity char DEFAULT '',
  attgenerated char DEFAULT '', attisdropped bool DEFAULT 0, attislocal bool DEFAULT 1, attinhcount int4 DEFAULT 0,
  attcollation oid DEFAULT 0, attacl _text, attoptions _text, attfdwoptions _text, PRIMARY KEY (attrelid, attnum));
CREATE TABLE pg_type (
  oid oid, typname text, typnamespace oid DEFAULT 11, typowner oid DEFAULT 10, typlen int2, typbyval bool DEFAULT 0,
  typtype char DEFAULT 'b', typcategory char, typispreferred bool DEFAULT 0, typisdefined bool DEFAULT 1,
  typdelim char DEFAULT ',', typrelid oid DEFAULT 0, typelem oid, typarray oid, typinput text, typreceive text,
  typsend text, typstorage char DEFAULT 'p', typnotnull bool DEFAULT 0, typbasetype oid DEFAULT 0, typtypmod int4 DEFAULT -1,
  typndims int4 DEFAULT 0, typcollation oid DEFAULT 0, typdefault text, typacl _text);
CREATE TABLE pg_index (
  indexrelid oid, indrelid oid, indnatts int2, indnkeyatts int2, indisunique bool, indnullsnotdistinct bool DEFAULT 0,
  indisprimary bool, indisexclusion bool DEFAULT 0, indimmediate bool DEFAULT 1, indisclustered bool DEFAULT 0,
  indisvalid bool DEFAULT 1, indisready bool DEFAULT 1, indislive bool DEFAULT 1, indisreplident bool DEFAULT 0,
  indkey int2vector, indcollation oidvector, indclass oidvector, indoption int2vector, indexprs text, indpred text);
CREATE TABLE pg_constraint (
  oid oid PRIMARY KEY, conname text, connamespace oid DEFAULT 2200, contype char, condeferrable bool DEFAULT 0,
  condeferred bool DEFAULT 0, convalidated bool DEFAULT 1, conrelid oid, contypid oid DEFAULT 0, conindid oid,
  conparentid oid DEFAULT 0, confrelid oid, confupdtype char DEFAULT 'a', confdeltype char DEFAULT 'a',
  confmatchtype char DEFAULT 's', conislocal bool DEFAULT 1, coninhcount int4 DEFAULT 0, connoinherit bool DEFAULT 0,
  conkey _int2, confkey _int2, conbin text, _definition text);
CREATE TABLE pg_am (oid oid, amname text, amtype char);
CREATE TABLE pg_database (
  oid oid DEFAULT 1, datname text, datdba oid DEFAULT 10, encoding int4 DEFAULT 6, datlocprovider char DEFAULT 'c',
  datistemplate bool DEFAULT 0, datallowconn bool DEFAULT 1, datconnlimit int4 DEFAULT -1,
  dattablespace oid DEFAULT 1663, datcollate text DEFAULT 'C', datctype text DEFAULT 'C', daticulocale text,
  datacl _text, _version text, _client int4);
CREATE TABLE pg_roles (
  oid oid DEFAULT 10, rolname text, rolsuper bool DEFAULT 0, rolinherit bool DEFAULT 1, rolcreaterole bool DEFAULT 0,
  rolcreatedb bool DEFAULT 0, rolcanlogin bool DEFAULT 1, rolreplication bool DEFAULT 0, rolconnlimit int4 DEFAULT -1,
  rolvaliduntil text, rolbypassrls bool DEFAULT 0, rolconfig _text);
CREATE TABLE pg_tablespace (oid oid, spcname text, spcowner oid DEFAULT 10, spcacl _text, spcoptions _text);
CREATE TABLE pg_settings (name text, setting text, unit text, vartype text DEFAULT 'string');
-- Only the id of each client is known.
CREATE TABLE pg_stat_activity (pid int4, datname text, usename text, application_name text, state text, query text);

-- derived.sql fills these tables from those above.
CREATE TABLE pg_tables (schemaname text, tablename text, tableowner text, tablespace text, hasindexes bool);
CREATE TABLE pg_views (schemaname text, viewname text, viewowner text, definition text);
CREATE TABLE pg_indexes (schemaname text, tablename text, indexname text, tablespace text, indexdef text);
-- The gateway keeps no statistics, so each figure is NULL.
CREATE TABLE pg_stat_user_tables (
  relid oid, schemaname text, relname text, seq_scan int8, seq_tup_read int8, idx_scan int8, idx_tup_fetch int8,
  n_tup_ins int8, n_tup_upd int8, n_tup_del int8, n_live_tup int8, n_dead_tup int8, n_mod_since_analyze int8,
  last_vacuum timestamptz, last_autovacuum timestamptz, last_analyze timestamptz, last_autoanalyze timestamptz);
CREATE TABLE pg_user (usename text, usesysid oid, usecreatedb bool DEFAULT 0, usesuper bool DEFAULT 0);
CREATE TABLE "information_schema.schemata" (catalog_name text, schema_name text, schema_owner text);
CREATE TABLE "information_schema.tables" (
  table_catalog text, table_schema text, table_name text, table_type text, is_insertable_into text DEFAULT 'NO');
CREATE TABLE "information_schema.views" (table_catalog text, table_schema text, table_name text, view_definition text);
CREATE TABLE "information_schema.columns" (
  table_catalog text, table_schema text, table_name text, column_name text, ordinal_position int4, column_default text,
  is_nullable text, data_type text, character_maximum_length int4, character_octet_length int4, numeric_precision int4,
  numeric_precision_radix int4, numeric_scale int4, datetime_precision int4, collation_name text, domain_name text,
  udt_catalog text, udt_schema text DEFAULT 'pg_catalog', udt_name text, is_identity text DEFAULT 'NO',
  is_generated text DEFAULT 'NEVER', generation_expression text, is_updatable text DEFAULT 'NO');
CREATE TABLE "information_schema.table_constraints" (
  constraint_catalog text, constraint_schema text, constraint_name text, table_catalog text, table_schema text,
  table_name text, constraint_type text);
CREATE TABLE "information_schema.key_column_usage" (
  constraint_catalog text, constraint_schema text, constraint_name text, table_catalog text, table_schema text,
  table_name text, column_name text, ordinal_position int4);
CREATE TABLE "information_schema.constraint_column_usage" (
  constraint_catalog text, constraint_schema text, constraint_name text, table_catalog text, table_schema text,
  table_name text, column_name text);

-- These tables stay empty. They exist because clients join them.
CREATE TABLE pg_attrdef (oid oid, adrelid oid, adnum int2, adbin text);
CREATE TABLE pg_auth_members (roleid oid, member oid, grantor oid, admin_option bool);
CREATE TABLE pg_collation (oid oid, collname text, collnamespace oid, collencoding int4);
CREATE TABLE pg_depend (
  classid oid, objid oid, objsubid int4, refclassid oid, refobjid oid, refobjsubid int4, deptype char);
CREATE TABLE pg_description (objoid oid, classoid oid, objsubid int4, description text);
CREATE TABLE pg_enum (oid oid, enumtypid oid, enumsortorder float4, enumlabel text);
CREATE TABLE pg_extension (oid oid, extname text, extnamespace oid, extversion text);
CREATE TABLE pg_foreign_table (ftrelid oid, ftserver oid, ftoptions _text);
CREATE TABLE pg_inherits (inhrelid oid, inhparent oid, inhseqno int4, inhdetachpending bool);
CREATE TABLE pg_matviews (schemaname text, matviewname text, matviewowner text, definition text);
CREATE TABLE pg_opclass (oid oid, opcmethod oid, opcname text, opcnamespace oid, opcintype oid, opcdefault bool);
CREATE TABLE pg_policy (
  oid oid, polname text, polrelid oid, polcmd char, polpermissive bool, polroles _oid, polqual text, polwithcheck text);
CREATE TABLE pg_proc (
  oid oid, proname text, pronamespace oid, proowner oid, prokind char, prorettype oid, proargtypes oidvector);
CREATE TABLE pg_publication (oid oid, pubname text, puballtables bool);
CREATE TABLE pg_publication_namespace (oid oid, pnpubid oid, pnnspid oid);
CREATE TABLE pg_publication_rel (oid oid, prpubid oid, prrelid oid, prqual text, prattrs int2vector);
CREATE TABLE pg_range (rngtypid oid, rngsubtype oid, rngmultitypid oid);
CREATE TABLE pg_rewrite (oid oid, rulename text, ev_class oid, ev_enabled char);
CREATE TABLE pg_sequence (
  seqrelid oid, seqtypid oid, seqstart int8, seqincrement int8, seqmax int8, seqmin int8, seqcache int8, seqcycle bool);
CREATE TABLE pg_shdescription (objoid oid, classoid oid, description text);
CREATE TABLE pg_statistic_ext (
  oid oid, stxrelid oid, stxname text, stxnamespace oid, stxstattarget int4, stxkeys int2vector, stxkind _char);
CREATE TABLE pg_trigger (
  oid oid, tgrelid oid, tgparentid oid, tgname text, tgenabled char, tgisinternal bool, tgconstraint oid);

INSERT INTO pg_namespace (oid, nspname) VALUES (11, 'pg_catalog'), (2200, 'public'), (13000, 'information_schema');
INSERT INTO pg_am VALUES (2, 'heap', 't'), (403, 'btree', 'i');
INSERT INTO pg_tablespace (oid, spcname) VALUES (1663, 'pg_default');
