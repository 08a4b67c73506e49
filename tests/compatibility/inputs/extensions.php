<?php
// Passes memory between PHP, its extensions and their libraries. The argument is a count of rounds.

$digest = hash_init('sha256');
$database = new SQLite3(':memory:');
$database->exec('CREATE TABLE words (word TEXT)');
$database->createFunction('shout', 'mb_strtoupper');
$collator = new Collator('de_DE');
$transform = new XSLTProcessor();
$transform->importStylesheet(simplexml_load_string(<<<'XSL'
    <stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">
      <output method="text"/>
      <template match="/">
        <for-each select="//word"><sort/><value-of select="."/></for-each>
      </template>
    </stylesheet>
    XSL));

for ($round = 1; $round <= $argv[1]; $round++) {
    $words = array_map(fn($i) => str_repeat('größe', $i % 9) . $i * $round, range(1, 40));
    $collator->sort($words);

    $document = new DOMDocument();
    $list = $document->appendChild($document->createElement('list'));
    foreach ($words as $word) {
        $list->appendChild($document->createElement('word', $word));
        $database->exec("INSERT INTO words VALUES (shout('$word'))");
    }
    $text = $transform->transformToXml(simplexml_load_string($document->saveXML()));
    hash_update($digest, iconv('UTF-8', 'UTF-16LE', mb_ereg_replace('ö(ß)', '\1', $text)));
}
hash_update($digest, $database->querySingle(
    'SELECT group_concat(word) FROM (SELECT word FROM words ORDER BY word)'));
echo hash_final($digest), "\n";
