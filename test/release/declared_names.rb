# frozen_string_literal: true

# Prints every name that sig/ declares. It runs apart from the tests, since RBS's parser doesn't survive compaction.

require "rbs"

Members = RBS::AST::Members
Declarations = RBS::AST::Declarations

def names(node, scope)
  case node
  when Declarations::Module, Declarations::Class
    name = [*scope, node.name].join("::")
    [name, *node.members.flat_map { |member| names(member, name) }]
  when Declarations::Constant then ["#{scope}::#{node.name}"]
  when Members::MethodDefinition then ["#{scope}#{node.singleton? ? "." : "#"}#{node.name}"]
  when Members::AttrReader then ["#{scope}##{node.name}"]
  when Members::AttrAccessor then ["#{scope}##{node.name}", "#{scope}##{node.name}="]
  else []
  end
end

Dir.glob("#{__dir__}/../../sig/**/*.rbs") do |path|
  parsed = RBS::Parser.parse_signature(File.read(path))
  declarations = parsed.first.is_a?(RBS::Buffer) ? parsed.last : parsed # RBS 3 adds the buffer and the directives
  puts(declarations.flat_map { |declaration| names(declaration, nil) })
end
