# frozen_string_literal: true

# Ruby 3.1 crashes by itself if compaction is switched on in the middle of a collection, so any is finished first.
GC.start unless GC.latest_gc_info(:state) == :none
GC.auto_compact = true
