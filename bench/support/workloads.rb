# frozen_string_literal: true

# Programs to profile, from the standard library alone. Each entry of ALL sets up, and returns the lambda to measure.
# That lambda returns what it retains. SCALE=n divides the work, for short interleaved slices.
module Workloads
  SCALE = Integer(ENV.fetch("SCALE", 1))

  # About 50 frames of distinct methods and blocks, like a stack of middleware: three for each layer.
  class Stack
    15.times do |i|
      class_eval <<~RUBY, __FILE__, __LINE__ + 1
        def layer#{i}(&b)                                     # def layer0(&b)
          wrap { #{i == 14 ? "b.call" : "layer#{i + 1}(&b)"} } #   wrap { layer1(&b) }
        end                                                   # end
      RUBY
    end

    def wrap = yield
    alias call layer0
  end

  VIEW = <<~'ERB'.delete("\n")
    <ul><% rows.each do |r| %><li id='<%= r['id'] %>'><%= h r['name'] %> <%= h r['email'].upcase %>
     <%= r['tags'].map { |t| "##{t}" }.join(',') %></li><% end %></ul>
  ERB

  class << self
    # Many distinct stacks, deeply nested requires, and code that is retained. It runs once in a process.
    def boot = -> { %w[irb rdoc rdoc/markdown net/http yaml optparse].each { |feature| require feature } }

    # A recursive PEG parser: deep (over 100 frames) and very varied stacks.
    def rdoc(sections = 60 / SCALE)
      require "rdoc"
      require "rdoc/markdown"
      markdown = (1..sections).map do |i|
        "## Section #{i}\n\nSome *emphasis*, **strong #{i}**, `code` and a [link](http://x.test/#{i}).\n\n" \
          "- item one\n- item _two_\n  - nested #{i}\n\n> quote #{i}\n\n    indented code\n"
      end.join("\n")
      RDoc::Markdown.parse("*a*").accept(RDoc::Markup::ToRdoc.new)
      -> { Array.new(1) { RDoc::Markdown.parse(markdown).accept(RDoc::Markup::ToRdoc.new) } }
    end

    # Requests, JSON in and ERB out, about 50 frames deep. Almost nothing is retained.
    def churn(requests = 5000 / SCALE)
      require "json"
      require "erb"
      users = (1..20).map { |i| { id: i, name: "user <#{i}>", email: "u#{i}@x.test", tags: %w[a b c], score: i * 1.5 } }
      body = JSON.generate(users)
      view_class = Class.new { include ERB::Util }
      ERB.new(VIEW).def_method(view_class, "render(rows)", "view.erb")
      stack = Stack.new
      view = view_class.new
      lambda do
        last = nil
        requests.times do
          stack.call do
            rows = JSON.parse(body)
            # The keys are new Strings each time, as in a file without the magic comment.
            last = [view.render(rows), JSON.generate(rows.map { |row| row.slice(+"id", +"name") })]
          end
        end
        last
      end
    end

    # A million objects retained, about 20 frames deep.
    def cache(batches = 250 / SCALE)
      entry = Struct.new(:key, :name, :tags)
      stack = Stack.new
      lambda do
        cache = {}
        batches.times do |batch|
          stack.layer10 do
            1000.times do |j|
              i = (batch * 1000) + j
              key = "key:#{i}".freeze
              cache[key] = entry.new(key, "name number #{i}", [i, i + 1])
            end
          end
        end
        cache
      end
    end
  end

  ALL = %w[boot rdoc churn cache].to_h { |name| [name, method(name)] }.freeze
end
