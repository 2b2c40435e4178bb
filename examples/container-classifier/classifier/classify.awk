# Reads a ticket as one line of JSON, and writes it back with a topic. It stands in for a real model.
{
    text = tolower($0)
    topic = ENVIRON["DEFAULT_TOPIC"]
    if (text ~ /invoice|refund|charged/) topic = "billing"
    if (text ~ /is down|outage|unreachable/) topic = "outage"
    sub(/[}][ \t\r]*$/, "")
    printf "%s,\"topic\":\"%s\"}\n", $0, topic
}
