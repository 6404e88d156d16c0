name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.postgres }} ${{ matrix.options }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        postgres: [15, 16, 17, 18]
        options: ['']
        include:
          - postgres: 18
            options: --sanitize
    env:
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.postgres }}/bin/pg_config
      COPT: -Werror
      DO_NOT_TRACK: 1
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the tests of updates build the last release
      - name: Add the PostgreSQL project's apt repository
        run: |
          sudo apt-get update
          sudo apt-get install -y postgresql-common
          sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
      - name: Install PostgreSQL 18 for the pg_upgrade test
        if: matrix.postgres < 18
        run: |
          sudo apt-get install -y postgresql-18 postgresql-server-dev-18
          echo SCD_UPGRADE_PG_CONFIG=/usr/lib/postgresql/18/bin/pg_config >> "$GITHUB_ENV"
      - name: Install dbt and its adapter for the package's tests
        if: matrix.options == ''
        run: |
          python3 -m venv "$RUNNER_TEMP/dbt"
          "$RUNNER_TEMP/dbt/bin/pip" install 'dbt-core~=1.11.0' 'dbt-postgres~=1.10.0'
          echo "SCD_DBT=$RUNNER_TEMP/dbt/bin/dbt" >> "$GITHUB_ENV"
      - run: scripts/test ${{ matrix.options }}

  citus:
    name: Citus ${{ matrix.citus }} on PostgreSQL ${{ matrix.postgres }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {postgres: 15, citus: '13.2'}
          - {postgres: 18, citus: '14.0'}
    env:
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.postgres }}/bin/pg_config
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Install Citus from its makers' repository
        run: |
          curl --fail https://install.citusdata.com/community/deb.sh | sudo bash
          sudo apt-get install -y postgresql-${{ matrix.postgres }}-citus-${{ matrix.citus }}
      - run: scripts/demo --citus
      - run: scripts/test citus tests/test_update.py::test_shards_are_gathered

  # On Debian 12, because each release of clang-format lays code out a little differently.
  check:
    name: ${{ matrix.script }}
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        script: [lint, check-packages]
    steps:
      - name: Install git, so that the checkout is a clone
        run: |
          apt-get update
          apt-get install -y git ca-certificates
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
      - run: scripts/${{ matrix.script }}
