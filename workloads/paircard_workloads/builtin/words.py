"""The vocabulary of the built-in workloads. Any edit changes the prompts of every seed."""


def _split(text: str) -> tuple[str, ...]:
    """Splits at each `|`. A line break and its indent count as one space."""
    return tuple(" ".join(item.split()) for item in text.split("|"))


COLOURS = _split("red|blue|green|yellow|black|white|grey|brown|purple|pink|silver|golden")
THINGS = _split("""box|lamp|chair|table|clock|ladder|basket|kettle|mirror|bucket|hammer|blanket|bottle|candle|
    camera|helmet|jacket|notebook|pillow|radio|rope|spoon|telescope|trunk|bicycle|compass|drum|engine|map|
    bell""")
PLACES = _split("""bakery|library|harbour|museum|school|hospital|farm|factory|station|hotel|market|theatre|
    workshop|warehouse|observatory|vineyard|airport|mine|laboratory|lighthouse""")
ROLES = _split("""manager|cook|night guard|accountant|gardener|mechanic|driver|cleaner|archivist|apprentice|
    electrician|inspector""")
MONTHS = _split("January|February|March|April|May|June|July|August|September|October|November|December")

TOPICS = _split("""how vaccines train the immune system|why the seasons change|how inflation arises|
    how a compiler works|why bridges do not fall down|how glaciers shape valleys|how bees find flowers|
    why the sky is blue|how a central bank sets interest rates|how public-key encryption works|
    how the printing press changed Europe|why volcanoes erupt|how a refrigerator moves heat|
    how species evolve|how the tides work|why sleep matters|how aeroplanes stay in the air|
    how a jury trial works|how plants turn light into food|how satellite navigation finds a position|
    why languages change|how bread rises|how batteries store energy|how stars are born and die|
    why the Roman Empire declined|how a database index speeds up a search|how insurance spreads risk|
    how the heart moves blood|how cities clean their water|why musical chords sound pleasant|
    how weather forecasts are made|how antibiotics stop working|how trade routes spread ideas|
    how a camera forms an image|why earthquakes happen|how memories are formed|how coral reefs grow|
    how an electric grid stays balanced|how opinion polls work|how steel is made""")
AUDIENCES = _split("""a curious child|a first-year student|a retired teacher|a busy executive|a journalist|
    a sceptical friend|an engineer from another field|a city councillor|a museum visitor|a novelist""")
ANGLES = _split("""Start from an everyday example.|Correct two common misunderstandings.|
    Say how people first worked it out.|Build on one extended analogy.|Say what is still unknown.|
    Go from causes to consequences.|Describe what can go wrong.|Show why it matters today.""")
TONES = _split("""Use plain words.|Be precise and formal.|Keep the tone warm.|Add a little humour.|
    Define every term you use.""")

PLOTS = _split("""finds a letter that was never sent|is trapped by a winter storm|meets a childhood rival|
    must confess to a costly mistake|hears music from a locked room|inherits an unpaid debt|
    shelters a stranger for one night|has one day left before retiring|discovers a forged signature|
    wakes to find the town deserted""")

LANGUAGES = _split("Python|JavaScript|Go|Rust|Java|C|C++|TypeScript|Ruby|Kotlin")
PROGRAMS = _split("""merges overlapping time intervals|finds the shortest path in a weighted graph|
    keeps a least-recently-used cache|counts the words in a text file|evaluates arithmetic expressions|
    solves a sudoku|converts Roman numerals to integers|computes the edit distance of two strings|
    limits the rate of incoming requests|sorts tasks by their dependencies|parses comma-separated values|
    plays tic-tac-toe|manages a bank account with a history|multiplies two matrices|
    finds duplicate files in a folder|compresses text by run-length encoding|lists the primes below a limit|
    keeps a priority queue in a binary heap|checks that brackets are balanced|simulates the game of life|
    suggests completions from a prefix tree|computes a moving average|schedules meetings into rooms|
    finds the days between two dates|groups words that are anagrams""")
DEMANDS = _split("""Comment every function.|Handle invalid input.|Use only the standard library.|
    Split it into small functions.|Prefer clarity to speed.|Keep its memory use low.|
    Give the variables descriptive names.|Report each step in a log.""")
FOLLOW_UPS = _split("""write unit tests for it|explain how it works|analyse its complexity|
    show three example runs|list its edge cases|suggest two improvements""")

PROBLEMS = _split("""It sells 17 items a day and gets 2 crates a week. When does it run out?|
    A quarter are damaged and the rest sell for 7 dollars each. What does it earn, and what does it lose?|
    A van carries 85 items and a trip costs 40 dollars. What is the cheapest way to move them all?|
    The stock grows by 10 percent a month. How many items are there after each of the next four months?|
    Three teams share them in the ratio 2 to 3 to 5. How many does each get, and what is left over?|
    One worker packs 9 items an hour and another 14. How long do they need alone, and together?|
    Each item weighs 350 grams and each crate 2 kilograms. How many 60-kilogram loads are needed?|
    It paid 3 dollars an item and 15 a crate for delivery. Which price gives a profit of 20 percent?""")

HEADINGS = _split("Background|Progress|Costs|Problems|Staff|Next steps")
SENTENCES = _split("""In {month} the {role} counted {count} faults and entered each of them in the register.|
    A new {thing} was ordered for the {place}, but it arrived {count} days later than promised.|
    The {role} believes that the work can be finished by {month} if the weather stays dry.|
    Spending rose by {count} percent, mostly because the old {thing} had to be repaired twice.|
    Visitors to the {place} complained about the noise, so deliveries now come before opening time.|
    Nobody could say who had last used the {thing}, and the {role} has asked for a written record.|
    A survey in {month} drew {count} replies, of which most were in favour of the change.|
    The supplier offered a discount on condition that the {place} signs a contract for two years.|
    Training took {count} hours in all and was led by the {role}, who had done such work before.|
    During a power cut in {month} the staff carried on by hand and lost only one afternoon.|
    The insurer wants the {thing} moved away from the entrance before it will renew the policy.|
    An outside review praised the planning but found that too few people knew the safety rules.|
    Water came through the roof of the {place} and spoiled {count} files that had never been copied.|
    The committee met {count} times without agreeing on how the remaining money should be used.|
    Since the {role} left in {month}, two colleagues have shared the duties between them.|
    Tests showed that the {thing} works well in the cold, although it is slow to start.|
    Neighbours of the {place} were invited to comment, and {count} of them came to the meeting.|
    The first estimate left out transport, which explains much of the gap in the budget.|
    A smaller trial will begin in {month} so that mistakes can be found while they are cheap.|
    The {role} proposed renting a second {thing} instead of buying one, and this was accepted.|
    Records from earlier years suggest that demand doubles in {month} and then falls away quickly.|
    Permission from the council is still outstanding, and no building can start without it.|
    Volunteers gave {count} weekends to clearing the yard behind the {place}.|
    If nothing changes, the reserve will be used up within {count} weeks.""")
