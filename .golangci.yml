version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Examples defer Unlock as users do.
      - path: example_test\.go
        linters: [errcheck]
        source: ^\s*defer \w+\.Unlock\(

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
