# frozen_string_literal: true

module PerfCounters
  # Encodes what stands between the slashes of `pmu/alias,term=value/`, by that PMU's formats.
  class Terms
    WORDS = %w[config config1 config2 config3].freeze

    # perf's own terms, which select nothing.
    NOT_ENCODED = %w[name period].freeze

    def initialize(name, pmu, core:)
      @name = name
      @pmu = pmu
      @core = core
    end

    # @return [Hash] members of an {EventConfig}
    def encode(text)
      terms = parse(text)
      events, settings = terms.partition { |term, value| value.nil? && !field?(term) }.map(&:to_h)
      raise @name.unknown("#{events.keys.join(" and ")} are each an event; give one") if events.size > 1

      event, defaults = events.empty? ? [{}, {}] : event(events.keys.first)
      defaults = defaults.reject { |term, _| settings.key?(term) }
      event.merge(fill(defaults, settings, config: event.fetch(:config, 0)))
    end

    private

    # Folded terms, each with its value or nil.
    def parse(text)
      text.strip.split(",", -1).each_with_object({}) do |part, terms|
        term, value = /\A([\w.-]+)\s*(?:=\s*(\S.*))?\z/.match(part.strip)&.captures
        raise @name.unknown("#{part.strip.inspect} is not a term such as event=0x3c") unless term

        term, value = [value, nil] if term == "event" && value && EventName.pick(@pmu.aliases, value)
        term = EventName.fold(term)
        raise @name.unknown("#{term} is given twice") if terms.fetch(term, value) != value

        terms[term] = value
      end
    end

    def field?(term) = WORDS.include?(term) || EventName.pick(@pmu.fields, term)

    # What a term that names an event contributes: members of the config, and terms.
    def event(term)
      name = EventName.pick(@pmu.aliases, term)
      return [{ scale: @pmu.scale(name), unit: @pmu.unit(name) }, parse(@pmu.definition(name).to_s)] if name

      code = term[/\Ar(?:0x)?(\h+)\z/, 1]
      return [{}, { "config" => "0x#{code}" }] if code

      type, config = GenericEvents.find(term)
      return [{ type:, config: }, {}] if @core && type && type != Event::Type::SOFTWARE

      raise @name.unknown("#{@pmu.name} has no event or term #{term}",
                          near: Spelling.near(term, @pmu.aliases + @pmu.fields))
    end

    # Later terms replace the bits of earlier ones: the alias's come first, and in each set the whole words.
    def fill(*sets, config:)
      words = { config:, config1: 0, config2: 0, config3: 0 }
      sets.flat_map { |terms| terms.partition { |term, _| WORDS.include?(term) }.flatten(1) }.each do |term, value|
        next if NOT_ENCODED.include?(term) && !field?(term)

        word, bits = layout(term)
        words[word] = deposit(words[word], bits, number(term, value, bits.size))
      end
      words
    end

    def deposit(word, bits, value)
      bits.each_with_index.reduce(word) { |result, (bit, index)| (result & ~(1 << bit)) | (value[index] << bit) }
    end

    # The word that holds a field, and the field's bits in it from the lowest up.
    def layout(term)
      return [term.to_sym, [*0..63]] if WORDS.include?(term)

      field = EventName.pick(@pmu.fields, term) or raise no_such_field(term)
      word, ranges = /\A(config[123]?):(\d\d?(?:-\d\d?)?(?:,\d\d?(?:-\d\d?)?)*)\z/.match(@pmu.format(field))&.captures
      bits = ranges.to_s.scan(/(\d+)(?:-(\d+))?/).flat_map { |low, high| [*low.to_i..(high || low).to_i] }.sort
      return [word.to_sym, bits] if bits.any? && bits.last < 64

      raise @name.unknown("sysfs gives #{@pmu.name}'s #{field} a format that can't be used: #{@pmu.format(field)}")
    end

    def no_such_field(term)
      @name.unknown("#{@pmu.name} has no term #{term}, only #{(@pmu.fields + WORDS).join(", ")}",
                    near: Spelling.near(term, @pmu.fields))
    end

    def number(term, text, width)
      value = case text
              when nil then 1
              when /\A0x\h+\z/i then text.hex
              when /\A\d+\z/ then text.to_i # a leading 0 is still decimal
              when "?" then raise @name.unknown("it needs a value for #{term}: #{@pmu.name}/...,#{term}=VALUE/")
              else raise @name.unknown("#{term} takes a number, not #{text[0, 40].inspect}")
              end
      return value if value.bit_length <= width

      maximum = (1 << width) - 1
      raise @name.unknown("the value is too wide for #{term}, whose maximum is #{maximum} (0x#{maximum.to_s(16)})")
    end
  end
  private_constant :Terms
end
