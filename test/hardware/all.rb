# frozen_string_literal: true

# One process for all of them: starting Ruby in the guest takes seconds.
Dir.glob("#{__dir__}/*_test.rb").each { |file| require file }
