# frozen_string_literal: true

# The tasks are in rakelib/.
task default: :test
