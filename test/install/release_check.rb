# frozen_string_literal: true

require "test_helper"

class ReleaseWorkflowCheck < TestCase
  def test_the_workflow_passes_actionlint
    run = run_command(needs_program("actionlint"), *Dir.glob("#{ROOT}/.github/workflows/*.yml"))

    assert_predicate run.status, :success?, run.out + run.err
  end
end
