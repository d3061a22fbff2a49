# frozen_string_literal: true

module PerfCounters
  # One PMU's directory in sysfs. Each file is read when it is first needed.
  class Pmu
    attr_reader :name

    def initialize(devices, name)
      @path = File.join(devices, name)
      @name = name
    end

    # What the PMUs of one kind share: `uncore_imc_2` less its number, or `smmuv3_pmcg_ff88840` less its address.
    def family = name.sub(/_(\d+|\h{3,})\z/, "")

    def type = @type ||= read("type")&.slice(/\A\d{1,9}\z/)&.to_i

    # A core PMU's CPUs.
    def cpus = cpu_list("cpus")

    # The CPUs on which an uncore PMU is opened.
    def cpumask = cpu_list("cpumask")

    def cpus? = File.exist?(File.join(@path, "cpus"))

    def fields = @fields ||= Sysfs.children(File.join(@path, "format"))

    # Where a field's bits go: "config:0-7,32-35".
    def format(field) = read("format/#{field}")

    def aliases
      @aliases ||= Sysfs.children(File.join(@path, "events")).grep_v(/\.(scale|unit|per-pkg|snapshot)\z/)
    end

    # An alias's terms: "event=0x3c,umask=0x01".
    def definition(name) = read("events/#{name}")

    def scale(name) = Float(read("events/#{name}.scale"), exception: false)

    def unit(name) = read("events/#{name}.unit")

    private

    def read(file) = Sysfs.read(File.join(@path, file))

    def cpu_list(file) = read(file)&.then { |text| CpuList.parse(text) }
  end
  private_constant :Pmu
end
