EXTENSION = scd
EXTVERSION = 2.0
# Oldest first. Each has a transition to the next, src/update/from-VERSION.sql.
RELEASES = 1.0 1.1
MODULE_big = scd
OBJS = $(patsubst $(srcdir)/%.c,%.o,$(sort $(wildcard $(srcdir)/src/*.c $(srcdir)/src/*/*.c)))
INSTALL_SQL = scd--$(EXTVERSION).sql
UPDATE_SQL = $(RELEASES:%=scd--%--$(EXTVERSION).sql)
DATA_built = $(INSTALL_SQL) $(UPDATE_SQL)
PG_CPPFLAGS = -I$(srcdir)/src -DSCD_VERSION='"$(EXTVERSION)"'

# The folders of src/, from low to high. Each may use only itself and those before it.
LAYERS = base internals layout shard values file timeline storage audit scope derive link history dml source load track check recovery read star correct flow erase suggest admin ddl dbt update

REGRESS = $(basename $(notdir $(sort $(wildcard $(srcdir)/sql/*.sql))))
REGRESS_OPTS = --load-extension=scd --encoding=UTF8 --no-locale
ISOLATION = $(basename $(notdir $(sort $(wildcard $(srcdir)/specs/*.spec))))
ISOLATION_OPTS = --load-extension=scd

# The SQL of a layer: what an update must keep, its types, the rest by name, and last what calls the rest.
# stored.sql has what the first release brought, and stored-VERSION.sql what a later one did.
STORED_PARTS = stored.sql $(patsubst %,stored-%.sql,$(RELEASES) $(EXTVERSION))
FIRST_PARTS = $(STORED_PARTS) types.sql
LAST_PARTS = views.sql event_triggers.sql
named_parts = $(foreach name,$(2),$(wildcard $(1)/$(name)))
layer_parts = $(call named_parts,$(1),$(FIRST_PARTS)) \
	$(filter-out $(addprefix %/,$(FIRST_PARTS) $(LAST_PARTS)),$(sort $(wildcard $(1)/*.sql))) \
	$(call named_parts,$(1),$(LAST_PARTS))
SCRIPT_ONLY = $(addprefix $(srcdir)/src/update/,before.sql after.sql from-%.sql)
PARTS = $(filter-out $(SCRIPT_ONLY),$(foreach layer,$(LAYERS),$(call layer_parts,$(srcdir)/src/$(layer)))) \
	$(srcdir)/src/grants.sql

# $(call since,VERSION,RELEASES) is that release and those after it.
since = $(if $(filter $(1),$(firstword $(2))),$(2),$(call since,$(1),$(wordlist 2,$(words $(2)),$(2))))
new_tables = $(filter-out %/stored-$(1).sql,\
	$(foreach release,$(call since,$(1),$(RELEASES) $(EXTVERSION)),$(filter %/stored-$(release).sql,$(PARTS))))
update_parts = $(srcdir)/src/update/before.sql $(call new_tables,$(1)) \
	$(patsubst %,$(srcdir)/src/update/from-%.sql,$(call since,$(1),$(RELEASES))) \
	$(filter-out $(addprefix %/,$(STORED_PARTS)),$(PARTS)) $(srcdir)/src/update/after.sql

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# $(call join_parts,COMMAND,FILES) prints the script that COMMAND runs.
join_parts = { echo '-- Joined by make from the SQL files under src/. Edit those.'; \
	printf '%s\n' '\echo Use "$(1)" to load this file. \quit'; \
	for part in $(2); do echo; cat $$part; done; }

$(INSTALL_SQL): $(PARTS)
	@$(call join_parts,CREATE EXTENSION scd,$^) > $@

$(UPDATE_SQL): scd--%--$(EXTVERSION).sql: $(PARTS) $(wildcard $(srcdir)/src/update/*.sql)
	@$(call join_parts,ALTER EXTENSION scd UPDATE,$(call update_parts,$*)) | \
	sed -E 's/^CREATE (FUNCTION|PROCEDURE|VIEW) /CREATE OR REPLACE \1 /' > $@

$(OBJS): $(wildcard $(srcdir)/src/*.h $(srcdir)/src/*/*.h)

# A build outside the source tree starts without these directories.
$(shell mkdir -p $(sort $(dir $(OBJS))))

# The last commit, packed for PGXN, whose version numbers have three parts.
DIST = scd-$(EXTVERSION).0
.PHONY: dist
dist:
	mkdir -p build
	git -C $(srcdir) archive --prefix=$(DIST)/ --output='$(CURDIR)/build/$(DIST).tar.gz' HEAD
