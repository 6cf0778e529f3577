function init(args)
  wrk.path = args[1]
  wrk.headers["Host"] = args[2]
  wrk.headers["User-Agent"] = "wrk"
  wrk.headers["Accept"] = "*/*"
end

function done(summary)
  local e = summary.errors
  io.write(string.format("summary %d %d %d\n", summary.requests, e.connect + e.read + e.write + e.status + e.timeout, summary.bytes))
end
