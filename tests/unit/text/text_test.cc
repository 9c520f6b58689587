#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "runtime/text/data_folder.h"
#include "runtime/text/passage.h"
#include "runtime/text/text_decoder.h"
#include "runtime/text/text_file.h"
#include "runtime/text/tokenizer.h"
#include "runtime/text/vocabulary.h"
#include "support/error.h"
#include "support/files.h"

namespace lmc {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Tokenizer kWords{Tokenizer::Unit::kWord};
constexpr Tokenizer kCharacters{Tokenizer::Unit::kCharacter, /*keep_blank_lines=*/true};

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(DecodeText, EveryWayOfSavingGivesTheSameText) {
  for (const std::string_view bytes : {
           "\xC3\xA9\nx\n"sv,
           "\xC3\xA9\r\nx\r\n"sv,
           "\xC3\xA9\rx\r"sv,
           "e\xCC\x81\nx\n"sv,
           "e\xEF\xBB\xBF\xCC\x81\nx\xEF\xBB\xBF\n"sv,
           "\xEF\xBB\xBF\xC3\xA9\n\xEF\xBB\xBFx\n"sv,
           "\xFF\xFE\xE9\0\r\0\n\0x\0\n\0"sv,
           "\xFE\xFF\0\xE9\0\n\0x\0\n"sv,
           "\xFF\xFE\0\0\xE9\0\0\0\n\0\0\0x\0\0\0\n\0\0\0"sv,
       }) {
    EXPECT_EQ(decode_text(bytes, "t"), "\xC3\xA9\nx\n") << testing::PrintToString(bytes);
    TextDecoder decoder("t");
    std::string text;
    for (const char& byte : bytes) decoder.feed({&byte, 1}, text);
    EXPECT_EQ(text, "\xC3\xA9\nx\n") << "byte by byte: " << testing::PrintToString(bytes);
  }
}

TEST(DecodeText, ConvertsUtf16ThatGrows) {
  EXPECT_EQ(decode_text("\xFF\xFE\xAC\x20\xAC\x20\xAC\x20\x3D\xD8\x00\xDE"sv, "t"), "€€€😀");
}

TEST(DecodeText, NamesTheLineAndTheRemedy) {
  const auto error = [](std::string_view bytes) {
    return error_of([&] { decode_text(bytes, "t.txt"); });
  };
  EXPECT_THAT(error("ok\r\n\r\ncaf\xE9 au lait"), HasSubstr("t.txt:3: this is not UTF-8"));
  EXPECT_THAT(error("\xE9"), HasSubstr("iconv"));
  EXPECT_THAT(error("ok\nx\0y\0"sv), HasSubstr("t.txt:2: a zero byte, so this is a binary file"));
  EXPECT_THAT(error("\xFF\xFE\n\0x"sv), HasSubstr("t.txt:2: this is not valid UTF-16"));
}

TEST(Tokenizer, SplitsWordsAtAnyWhiteSpace) {
  EXPECT_THAT(kWords.split(" a\tb\u00A0c\u3000é \n \n\nlast"),
              ElementsAre("a", "b", "c", "é", "<eos>", "last", "<eos>"));
  EXPECT_THAT(kWords.split(""), ElementsAre());
}

TEST(Tokenizer, CountsBlankLinesOnRequest) {
  constexpr Tokenizer kWikiText{Tokenizer::Unit::kWord, /*keep_blank_lines=*/true};
  EXPECT_THAT(kWikiText.split(" \na\n\n"), ElementsAre("<eos>", "a", "<eos>", "<eos>"));
}

TEST(Tokenizer, KeepsEveryCharacter) {
  EXPECT_THAT(kCharacters.split("é \t\n\nx"),
              ElementsAre("é", " ", "\t", "<eos>", "<eos>", "x", "<eos>"));
}

TEST(Tokenizer, LeavesAPromptOpen) {
  EXPECT_THAT(kWords.split_prompt("a\nb c"), ElementsAre("a", "<eos>", "b", "c"));
  EXPECT_THAT(kWords.split_prompt("a\n"), ElementsAre("a", "<eos>"));
}

TEST(Tokenizer, FoldsCaseInAnyScript) {
  const Tokenizer folding{.lowercase = true};
  EXPECT_EQ(folding.fold_case("ÉA Ж\nJ\u030C"), "éa ж\n\u01F0");
  EXPECT_EQ(kWords.fold_case("A"), "A");
}

TEST(Tokenizer, SpellsWhatItSplit) {
  EXPECT_EQ(kWords.spell(kWords.split_prompt(" a  b\nc")), "a b\nc");
  EXPECT_EQ(kCharacters.spell(kCharacters.split_prompt(" a  b\n\nc")), " a  b\n\nc");
}

TEST(Vocabulary, IsInByteOrderWithTheSpecialTokens) {
  EXPECT_EQ(Vocabulary::of(kWords.split("é z a Z 1 a")).to_text(), "1\n<eos>\n<unk>\nZ\na\nz\né\n");
}

TEST(Vocabulary, CountsUnknownTokensButNotAWrittenUnk) {
  const EncodedText text = Vocabulary::of({"a"}).encode({"b", "a", "<unk>", "<eos>", "b"});
  EXPECT_THAT(text.ids, ElementsAre(1, 2, 1, 0, 1));
  EXPECT_EQ(text.unknown, 2);
}

TEST(Vocabulary, WhiteSpaceTokensSurviveAFile) {
  const std::string text = Vocabulary::of(kCharacters.split("a \t\u3000")).to_text();
  const Vocabulary read = Vocabulary::parse(decode_text(text, "v"), "v");
  EXPECT_EQ(read.to_text(), "\t\n \n<eos>\n<unk>\na\n\u3000\n");
  EXPECT_EQ(read.id(" "), 1);
}

TEST(Vocabulary, KeepsAFilesOrder) {
  const Vocabulary read = Vocabulary::parse("the\n<unk>\n<eos>\n\n", "v");
  EXPECT_EQ(read.size(), 3);
  EXPECT_EQ(read.token(0), "the");
  EXPECT_EQ(read.id("absent"), 1);
}

TEST(Vocabulary, RefusesABadFile) {
  const auto error = [](std::string_view text) {
    return error_of([&] { Vocabulary::parse(text, "v"); });
  };
  EXPECT_THAT(error("a\n<eos>\na\n"), HasSubstr("v:3: the token 'a' is already on line 1"));
  EXPECT_THAT(error("a \n<eos>\n\ta\n"), HasSubstr("v:3: the token 'a' is already on line 1"));
  EXPECT_THAT(error("a\n\nb\n"), HasSubstr("v:2: a vocabulary has one token a line"));
  EXPECT_THAT(error("the 50770\n"), HasSubstr("this line is 'the 50770'"));
  EXPECT_THAT(error("a\n<eos>\n"), HasSubstr("no line '<unk>'"));
}

class Folder : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "/lmc-text-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }
  void TearDown() override { remove_all(folder_); }

  std::filesystem::path add(const char* name, std::string_view content = "") const {
    write_file(folder_ / name, content);
    return folder_ / name;
  }
  std::string find(Split split) const { return find_split(folder_, split).filename(); }

  std::filesystem::path folder_;
};

TEST_F(Folder, ReadsGzipByContent) {
  const std::string packed(
      "\x1F\x8B\x08\0\0\0\0\0\x02\x03\x4B\x54\x48\xE2\xE5\x02\0\xC3\x8E\x6A\xDC\x05\0\0\0"sv);
  EXPECT_EQ(read_text(add("packed.txt", packed + packed)), "a b\na b\n");
  EXPECT_EQ(read_text(add("plain.gz", "a b\r\n")), "a b\n");
  EXPECT_THAT(error_of([&] { read_text(add("cut", packed.substr(0, 20))); }),
              HasSubstr("damaged or cut short"));
}

TEST_F(Folder, SaysWhyAFileCannotBeRead) {
  EXPECT_THAT(error_of([&] { read_text(folder_ / "absent"); }), HasSubstr("No such file"));
  EXPECT_THAT(error_of([&] { read_text(folder_); }), HasSubstr("Is a directory"));
}

class LargeText : public Folder {
 protected:
  /// One line with no end, which is longer than any block.
  static std::string repeated(std::string_view word, int64_t count) {
    std::string text;
    for (int64_t i = 0; i < count; ++i) text += word;
    return text;
  }

  Passage open(const Tokenizer& tokenizer = kWords, const char* cache = "cache") const {
    return Passage::whole(
        std::make_shared<TokenizedFile>(folder_ / "text", tokenizer, folder_ / cache), "text");
  }

  static std::string counts(const Passage& text) {
    std::string list;
    for (const auto& [token, count] : text.count_tokens()) list += strf("{}:{} ", token, count);
    return list;
  }

  std::filesystem::path entry() const {
    return *std::filesystem::directory_iterator(folder_ / "cache");
  }

  static constexpr std::string_view kWord = "Antidisestablishmentarianism ";
  static constexpr int64_t kCount = 40'000;
  const std::string expected_ = "Antidisestablishmentarianism:40000 <eos>:1 ";
};

TEST_F(LargeText, ALongLineLosesNoTokenAtTheSeams) {
  add("text", repeated(kWord, 3 * kCount) + repeated(" ", 3 << 20) + "\nlast");
  EXPECT_EQ(counts(open()), "Antidisestablishmentarianism:120000 <eos>:2 last:1 ");
  const auto parts = open().split({2, 1, 1});
  EXPECT_THAT((std::array{parts[0].size(), parts[1].size(), parts[2].size()}),
              ElementsAre(60'002, 30'000, 30'001));
}

TEST_F(LargeText, IsReadAgainOnlyIfItOrItsEntryChanged) {
  std::string text = repeated(kWord, kCount);
  add("text", text);
  const Passage first = open();
  EXPECT_EQ(counts(first), expected_);
  std::filesystem::create_hard_link(entry(), folder_ / "first entry");
  EXPECT_EQ(counts(open()), expected_);
  EXPECT_TRUE(equivalent(entry(), folder_ / "first entry"));

  const std::string whole = read_file(entry());
  for (const std::string& damaged : {'\1' + whole.substr(1), whole.substr(0, 999), std::string()}) {
    write_file(entry(), damaged);
    EXPECT_EQ(counts(open()), expected_);
  }
  text[0] = 'a';
  add("text", text);
  EXPECT_EQ(open().count_tokens().size(), 3);
  EXPECT_EQ(open({.lowercase = true}).count_tokens().size(), 2);
  EXPECT_EQ(counts(first), expected_);
}

TEST_F(LargeText, StaysInMemoryIfTheCacheCannotBeWritten) {
  add("text", repeated(kWord, kCount));
  const Passage text = open(kWords, "text/cache");
  EXPECT_EQ(counts(text), expected_);
  EXPECT_THAT(text.file->cache_obstacle(), HasSubstr("Not a directory"));
}

TEST_F(LargeText, LeavesNoEntryForABadFile) {
  add("text", repeated(kWord, kCount) + "\ncaf\xE9");
  EXPECT_THAT(error_of([&] { open(); }), HasSubstr("text:2: this is not UTF-8"));
  EXPECT_TRUE(is_empty(folder_ / "cache"));
}

TEST_F(Folder, FindsEachSplit) {
  for (const char* name : {"latest.TRAIN.txt.gz", "my_dev", "mytest.txt", "._train.txt"}) add(name);
  create_directory(folder_ / "training-run");
  EXPECT_EQ(find(Split::kTrain), "latest.TRAIN.txt.gz");
  EXPECT_EQ(find(Split::kValid), "my_dev");
  EXPECT_EQ(find(Split::kTest), "mytest.txt");
}

TEST_F(Folder, RefusesANameThatFitsTwoSplits) {
  for (const char* name : {"train_valid.txt", "test.txt"}) add(name);
  EXPECT_THAT(error_of([&] { find(Split::kTrain); }), HasSubstr("fits both train and valid"));
  EXPECT_THAT(error_of([&] { find(Split::kValid); }), HasSubstr("fits both valid and train"));
  EXPECT_EQ(find(Split::kTest), "test.txt");
}

TEST_F(Folder, NamesMissingAndAmbiguousFiles) {
  add("train.txt");
  add("train.old");
  EXPECT_THAT(error_of([&] { find(Split::kTrain); }),
              HasSubstr("more than one train file (train.old, train.txt): choose with --train"));
  EXPECT_THAT(error_of([&] { find(Split::kTest); }),
              HasSubstr("no file whose name contains 'test' (it has train.old, train.txt)"));
}

}  // namespace
}  // namespace lmc
