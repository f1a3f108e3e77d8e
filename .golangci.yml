version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    misspell:
      # Tests misspell fields on purpose.
      ignore-rules: [adress, spred]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
