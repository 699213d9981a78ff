from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", 8080, timeout=5)
connection.request("GET", "/")
assert b"Open today" in connection.getresponse().read()
