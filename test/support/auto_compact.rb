# frozen_string_literal: true

# Ruby 3.1 crashes by itself if compaction is switched on in the middle of a collection. Disabling the GC ends any.
GC.disable
GC.auto_compact = true
GC.enable
