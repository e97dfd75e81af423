// XLA's sharding text.
#include "sharding/axes.hpp"
#include "sharding/text/hlo_text.hpp"
#include "tests/sharding/random_layouts.hpp"
#include "tests/sharding/refusals.hpp"

namespace ringlet::test {
namespace {

TEST(HloText, InNormalFormIsWrittenAsItWasRead) {
  for (const char* text :
       {"{replicated}", "{maximal device=3}", "{manual}", "{unknown}", "{unreduced}", "{}",
        "{{replicated}, {{manual}, {devices=[2]1,0}}}", "{devices=[8,1]<=[2,4]T(1,0)}",
        "{{manual}, {manual}, {manual}, {manual}, {manual}, /*index=5*/{unknown}, {manual}}",
        "{devices=[2,1,4]0,1,2,3,4,5,6,7 last_tile_dim_replicate}",
        "{devices=[2,2,2]<=[8] last_tile_dims={manual, replicated}}"}) {
    EXPECT_EQ(normalise_hlo(text), text);
  }
}

TEST(HloText, IsNormalised) {
  const std::map<std::string, std::string> forms = {
      {" { devices = [2, 1]\r\n 0, 1 } ", "{devices=[2,1]0,1}"},
      {"{devices=[2,1]0,1 last_tile_dim_replicate}", "{devices=[2]0,1}"},
      {"{devices=[1,1,4]<=[4] last_tile_dim_replicate}", "{replicated}"},
      {"{devices=[1,4]<=[4] last_tile_dims={manual}}", "{manual}"},
      {"{devices=[2,2]<=[4] last_tile_dims={replicated}}",
       "{devices=[2,2]<=[4] last_tile_dim_replicate}"},
      {"{devices=[2,1,2]3,1,2,0 last_tile_dim_replicate}",
       "{devices=[2,1,2]1,3,0,2 last_tile_dim_replicate}"},
      {"{devices=[2,4]<=[2,2,2]T(0,2,1) last_tile_dim_replicate}",
       "{devices=[2,4]<=[8] last_tile_dim_replicate}"},
      {"{devices=[2,4]<=[2,4]T(1,0) last_tile_dim_replicate}",
       "{devices=[2,4]<=[2,2,2]T(1,0,2) last_tile_dim_replicate}"},
      {"{devices=[2,4]<=[4,2]T(1,0) last_tile_dim_replicate}",
       "{devices=[2,4]<=[4,2]T(1,0) last_tile_dim_replicate}"},
      {R"({replicated metadata={{op_name="a}\""}, {source_line=3}}})", "{replicated}"},
      {"{devices=[8]<=[2,1,2,2]T(3,1,0,2)}", "{devices=[8]<=[4,2]T(1,0)}"}};
  for (const auto& [text, normal] : forms) EXPECT_EQ(normalise_hlo(text), normal);
  EXPECT_EQ(HloSharding("{devices=[8,1]<=[2,4]T(1,0)}").devices(),
            (std::vector{0, 4, 1, 5, 2, 6, 3, 7}));
}

TEST(ShardyText, IsReadAndWritten) {
  const Mesh mesh({2, 2, 2}, {"a", "b", "c\""});
  const std::string text = R"(#sdy.sharding<@mesh, [{"b", "a"}, {}], unreduced={"c\22"}>)";
  const Sharding layout(mesh, {{1, 0}, {}}, {2});
  EXPECT_EQ(layout.shardy(), text);
  EXPECT_EQ(Sharding::from_hlo(text, mesh), layout);
  EXPECT_EQ(normalise_hlo(R"( <@m,[{"a":(1)2,?}p1,{?}],replicated={"b"}>)"),
            R"(#sdy.sharding<@m, [{"a":(1)2, ?}p1, {?}], replicated={"b"}>)");
  EXPECT_REFUSED(Sharding::from_hlo(R"(<@m, [{"a":(1)2}]>)", mesh), "a part of the axis");
  EXPECT_REFUSED(Sharding::from_hlo(R"(<mesh<["a"=8]>, [{"a"}]>)", mesh), "another mesh");
  EXPECT_REFUSED(normalise_hlo(R"(<@m, [{"a"}, {"a"}]>)"), "character 18", "only once");
  EXPECT_REFUSED(normalise_hlo(R"(<@m, [{"a)"), "expected");
}

TEST(HloText, ThatIsWrongIsRefusedByPlaceAndCause) {
  EXPECT_REFUSED(normalise_hlo(""), "character 1", "the text ends");
  EXPECT_REFUSED(normalise_hlo("{replicate}"), "character 2", "found \"replicate}\"");
  EXPECT_REFUSED(normalise_hlo("{/*/"), "character 2", "comment has no end");
  EXPECT_REFUSED(normalise_hlo("{manual metadata={\"}}\\"), "end of the metadata");
  EXPECT_REFUSED(normalise_hlo("{replicated} x"), "character 14", "expected the end");
  EXPECT_REFUSED(normalise_hlo("{devices=[2,2]0,1,2}"), "character 20", "4 tiles", "not 3");
  EXPECT_REFUSED(normalise_hlo("{devices=[2]0,1,2}"), "more than 2");
  EXPECT_REFUSED(normalise_hlo("{devices=[2]1,1}"), "device 1 is listed twice");
  EXPECT_REFUSED(normalise_hlo("{devices=[2]0,-1}"), "character 15", "a number");
  EXPECT_REFUSED(normalise_hlo("{devices=[99999999999]0}"), "a number");
  EXPECT_REFUSED(normalise_hlo("{devices=[0]<=[0]}"), "below 1");
  EXPECT_REFUSED(normalise_hlo("{devices=[4]<=[2,3]}"), "4 tiles", "not 6");
  EXPECT_REFUSED(normalise_hlo("{devices=[4]<=[2,2]T(1,1)}"), "T(1,1)");
  EXPECT_REFUSED(normalise_hlo("{devices=[4]<=[4] last_tile_dims={manual, replicated}}"), "only 1");
}

TEST(HloText, PastALimitIsRefused) {
  EXPECT_REFUSED(normalise_hlo("{devices=[65536,65536]<=[65536,65536]}"), "limit of 1048576");
  EXPECT_REFUSED(normalise_hlo(std::string(100'000, '{')), "16 deep");
  EXPECT_REFUSED(normalise_hlo(std::string(9 << 20, ' ')), "8 MiB");
}

TEST(HloSpecs, CountPositionsOrIds) {
  const Mesh mesh({2, 2}, {"x", "y"}, {13, 12, 11, 10});
  const Sharding layout(mesh, {{"y"}, {"x"}});
  EXPECT_EQ(layout.hlo(), "{devices=[2,2]<=[2,2]T(1,0)}");
  EXPECT_EQ(layout.hlo(Numbering::ids), "{devices=[2,2]13,11,12,10}");
  EXPECT_REFUSED(Sharding::from_hlo(layout.hlo(Numbering::ids), mesh), "position 13");
  EXPECT_REFUSED(Sharding::from_hlo(layout.hlo(), mesh, {}, Numbering::ids), "device 0");
}

TEST(HloSpecs, SurviveTheRoundTripWithPartialSums) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 300; ++trial) {
    const Mesh mesh = random_mesh(random, 24);
    const std::size_t rank = below(random, 4);
    const Sharding layout = random_layout(random, mesh, rank, Uneven::xla);
    for (const Numbering numbering : {Numbering::positions, Numbering::ids}) {
      const Sharding read = Sharding::from_hlo(layout.hlo(numbering), mesh, rank, numbering);
      ASSERT_TRUE(sharding::simplified(read) == sharding::simplified(layout)) << layout.hlo();
    }
  }
}

TEST(HloSpecs, ThatNoSpecOnTheMeshCanSayGetAMeshOfTheirOwn) {
  const Mesh line({4}, {"x"}, {7, 6, 5, 4});
  const Sharding layout = Sharding::from_hlo("{devices=[2,2]1,0,3,2}", line);
  EXPECT_TRUE(layout.mesh() == Mesh({2, 2}, {}, {6, 7, 4, 5}));
  EXPECT_TRUE(layout.slice({4, 4}, 7) == (Box{{0, 2}, {2, 4}}));
  EXPECT_EQ(Sharding::from_hlo("{maximal device=3}", line, 1).mesh().device_ids(), std::vector{4});
}

TEST(HloSpecs, ThatPlaceNoDataAreRefused) {
  const Mesh mesh({2});
  EXPECT_REFUSED(Sharding::from_hlo("{manual}", mesh, 1), "manual");
  EXPECT_REFUSED(Sharding::from_hlo("{{replicated}}", mesh, 1), "tuple");
  EXPECT_REFUSED(Sharding::from_hlo("{replicated}", mesh), "ndim");
  EXPECT_REFUSED(Sharding::from_hlo("{devices=[2]<=[2]}", mesh, 2), "1 dimensions, not 2");
}

}  // namespace
}  // namespace ringlet::test
