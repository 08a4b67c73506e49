# Writes a web server's log, parses it into records, and summarises each visitor's requests.

random = Random.new(1)
sections = %w[articles images search account checkout]

3.times do
  log = Array.new(20_000) do |number|
    path = "/#{sections.sample(random: random)}/#{'archive/' * random.rand(8)}#{number}"
    "visitor-#{random.rand(4000)} GET #{path} #{random.rand(90_000)} agent/#{'x' * random.rand(90)}"
  end
  records = log.map do |line|
    visitor, verb, path, bytes, agent = line.split
    { visitor: visitor, verb: verb, parts: path.split('/'), bytes: bytes.to_i, agent: agent.upcase }
  end
  report = records.group_by { |record| record[:visitor] }.map do |visitor, requests|
    paths = requests.map { |request| request[:parts].join('>') }
    "#{visitor} #{requests.sum { |request| request[:bytes] }} #{paths.sort.join(' ')}"
  end
  puts "#{report.size} #{report.sort.join("\n").sum(32)}"
end
