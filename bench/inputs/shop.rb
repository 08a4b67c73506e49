# A shop's server, with a thread for each connection, and its client: shop.rb serve|visit SOCKET.
# A request is a line of JSON. The answer is a rendered page, of which the latest are cached.

require 'json'
require 'socket'
require 'zlib'

VISITORS = 8
CONNECTIONS = 5
REQUESTS = 40

def products(category)
  Array.new(10 + category * 37 % 140) do |number|
    { 'name' => "product #{category}-#{number} of the spring collection",
      'text' => 'Sturdy & light. ' * (1 + (category + number) * 7 % 40),
      'cents' => (category * 131 + number * 7919) % 20_000 }
  end
end

def render(category)
  rows = JSON.parse(JSON.generate(products(category))).sort_by { |row| [row['cents'], row['name']] }
  rows.each_with_object(+'<table>') do |row, page|
    page << "<tr><th>#{row['name'].upcase}<td>#{row['text'].sub('&', '&amp;')}<td>#{row['cents']}"
  end
end

def serve(path)
  pages = {}
  lock = Mutex.new
  Socket.unix_server_loop(path) do |connection|
    Thread.new do
      connection.each_line do |line|
        category = JSON.parse(line)['category']
        page = lock.synchronize { pages[category] } || render(category)
        lock.synchronize do
          pages[category] = page
          pages.shift if pages.size > 200
        end
        connection.write("#{page}\n")
      end
      connection.close
    end
  end
end

def browse(path, random)
  UNIXSocket.open(path) do |connection|
    Array.new(REQUESTS) do
      connection.puts(JSON.generate(category: random.rand(1000)))
      Zlib.crc32(connection.readline)
    end.sum
  end
end

def visit(path)
  visitors = Array.new(VISITORS) do |seed|
    random = Random.new(seed)
    Thread.new { Array.new(CONNECTIONS) { browse(path, random) }.sum }
  end
  puts visitors.sum(&:value)
end

{ 'serve' => method(:serve), 'visit' => method(:visit) }.fetch(ARGV[0]).call(ARGV[1])
